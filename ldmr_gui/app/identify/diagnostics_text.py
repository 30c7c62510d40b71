"""The sentences of the LDMR page. Every number and every conclusion in them comes from a trace."""

from ldmr_gui.recognition.diagnostics import ENERGY_FRACTION, ErrorSpectrum, ErrorStructure, LdmrTrace
from ldmr_gui.utils.text import format_count, truncate_text

MAX_NAME_LENGTH = 20


def format_value(value: float) -> str:
    """Format a term of the objective with two decimals and a typographic minus sign."""
    return f"{value:z.2f}".replace("-", "−")


def describe_objective(trace: LdmrTrace) -> str:
    """Return the objective as the sum of its terms."""
    error_term, alpha_term, beta_term = trace.term_values
    beta_text = f"{'−' if beta_term < 0 else '+'} {format_value(abs(beta_term))}"
    return (
        f"LDMR chooses the coefficients x to minimize {format_value(error_term)} + {format_value(alpha_term)} "
        f"{beta_text} = {format_value(sum(trace.term_values))} (eq.\N{NO-BREAK SPACE}14). "
        "Each term is the sum of its bars. Point at one, or move its slider."
    )


def describe_error_term(trace: LdmrTrace) -> str:
    """Return the meaning of the nuclear norm, and how concentrated its singular values are."""
    spectrum = trace.spectrum
    return (
        f"The error e = y − Dx costs the sum of its {len(spectrum.singular_values)} singular values, the nuclear norm. "
        f"The largest is {format_value(spectrum.singular_values[0])} of {format_value(spectrum.nuclear_norm)}."
    )


def describe_alpha_term(trace: LdmrTrace) -> str:
    """Return the meaning of the alpha term, and the person with its largest part."""
    index = int(trace.alpha_terms.argmax())
    return (
        "Each person pays for the size of their part of the sum, times their weight. "
        f"{_get_name(trace, index)} pays most: {format_value(trace.alpha_terms[index])} of "
        f"{format_value(trace.term_values[1])}."
    )


def describe_beta_term(trace: LdmrTrace) -> str:
    """Return the meaning of the beta term, and its size relative to the objective."""
    fraction = abs(trace.term_values[2]) / max(abs(sum(trace.term_values)), 1e-12)
    return (
        "Two people pay where their parts overlap, so they compete; parts that cancel count negatively. "
        f"This term is {fraction:.1%} of the objective."
    )


def describe_weights(trace: LdmrTrace) -> str:
    """Return the meaning of the class weights, and their range."""
    weights = trace.weights
    return (
        "A person at a larger distance d from the probe gets a larger weight, and so pays more. "
        f"{_get_name(trace, int(weights.argmin()))} has the lowest, {format_value(float(weights.min()))}; "
        f"the highest is {format_value(float(weights.max()))}."
    )


def describe_iteration(trace: LdmrTrace, iteration: int) -> str:
    """Return the solver's state after `iteration`, where 0 is its start."""
    leader_text = f"{truncate_text(trace.step_leaders[iteration], MAX_NAME_LENGTH)} has the lowest residual."
    start_text = format_value(trace.steps[0].objective)
    if not iteration:
        return f"The solver starts from ridge regression, with the objective at {start_text}. {leader_text}"
    if iteration < len(trace.steps) - 1:
        state_text = "Each iteration shrinks the singular values of e, then refits Dx."
    else:
        state_text = (
            f"{'Converged' if trace.converged else 'Not converged'} after {format_count(iteration, 'iteration')}."
        )
    objective_text = format_value(trace.steps[iteration].objective)
    return f"{state_text} The objective went from {start_text} to {objective_text}. {leader_text}"


def describe_spectrum(spectrum: ErrorSpectrum) -> str:
    """Return whether the error is low-rank, with the numbers that decide it."""
    structure = spectrum.structure
    if structure is ErrorStructure.ZERO:
        return "The error is zero: the gallery reproduces the probe."
    conclusion = {
        ErrorStructure.OFFSET: "This error is mostly a uniform offset",
        ErrorStructure.LOW_RANK: "This error is nearly low-rank",
        ErrorStructure.PARTIAL: "This error is only partly structured",
        ErrorStructure.UNSTRUCTURED: "This error is not low-rank",
    }[structure]
    return (
        f"{conclusion}: {ENERGY_FRACTION:.0%} of its energy needs rank {spectrum.effective_rank} of "
        f"{len(spectrum.singular_values)}. Its nuclear norm is {format_value(spectrum.nuclear_norm)}, against "
        f"{format_value(spectrum.shuffled.nuclear_norm)} for the same pixels shuffled."
    )


def _get_name(trace: LdmrTrace, person_index: int) -> str:
    return truncate_text(trace.people[person_index], MAX_NAME_LENGTH)
