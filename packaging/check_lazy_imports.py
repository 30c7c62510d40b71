"""A smoke test of the lazily imported libraries, so that a wheel or bundle that lacks one fails its check."""

import io
import os
import platform
import sys
import tempfile
from pathlib import Path


def check_lazy_imports() -> None:
    """Import and use each library, raising an exception at the first failure."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import av
    import httpx2
    import huggingface_hub
    import msgspec
    import numpy as np
    from PIL import Image
    from pillow_heif import libheif_info
    from scipy.io import savemat

    from ldmr_gui import load_dataset
    from ldmr_gui.evaluation.figures import render_figure
    from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ResultSeries, ResultTable, Statistic
    from ldmr_gui.io import rdf
    from ldmr_gui.io.image_formats import open_image
    from ldmr_gui.numerics.symmetric_eigen import compute_eigh_float32
    from ldmr_gui.utils.paths import RESOURCES_DIRECTORY
    from ldmr_gui.utils.provenance import Provenance

    huggingface_hub.get_session().build_request("GET", huggingface_hub.hf_hub_url("a/b", "c"))  # Sends nothing.
    httpx2.HTTPTransport(proxy="socks5://127.0.0.1").close()  # Imports the SOCKS library without connecting.
    rdf.parse_document(f'<RDF xmlns="{rdf.RDF_NAMESPACE}"/>'.encode())
    assert libheif_info()["decoders"]
    assert av.Codec("libx264", "w").is_encoder
    for image_format in ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF"):
        buffer = io.BytesIO()
        Image.new("RGB", (8, 8)).save(buffer, image_format)
        assert open_image(io.BytesIO(buffer.getvalue()), "").load()
    print("ok     the image decoders, the XML parser and the download client load", flush=True)
    table = ResultTable("", "", ACCURACY_METRIC, ["a"], [ResultSeries("a", "a", [Statistic(1)])])
    assert all(render_figure([table], suffix, Provenance()) for suffix in (".pdf", ".svg", ".png"))
    assert msgspec.json.decode(b'{"a": 1}', type=msgspec.defstruct("Record", [("a", int)])).a == 1
    assert (RESOURCES_DIRECTORY / "mean-face.png").is_file()
    print("ok     figures render, the session parser loads, and the mean face exists", flush=True)
    assert np.allclose(compute_eigh_float32(np.array([[[2.0, 1], [1, 2]]]))[0], [1, 3])
    with tempfile.TemporaryDirectory() as directory:
        dataset_path = Path(directory, "check.mat")
        savemat(dataset_path, {"fea": np.tile(np.arange(256, dtype=np.uint8), (4, 1)), "gnd": [1, 1, 2, 2]})
        assert load_dataset(dataset_path, shape=(16, 16)).images.shape == (4, 16, 16)
    print("ok     LAPACK solves an eigenproblem, and a .mat file loads", flush=True)
    if (sys.platform, platform.machine()) == ("darwin", "x86_64"):  # The remaining libraries are not installed there.
        return

    import onnx
    import onnxruntime
    import rawpy
    from onnxruntime.datasets import get_example

    rawpy.RawPy().close()
    model = onnx.load(get_example("sigmoid.onnx")).SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    assert np.allclose(session.run(None, {"x": np.zeros((3, 4, 5), np.float32)}), 0.5)
    print("ok     ONNX Runtime runs a network, and the RAW decoder loads", flush=True)


if __name__ == "__main__":
    check_lazy_imports()
