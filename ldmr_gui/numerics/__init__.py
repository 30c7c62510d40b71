"""Proximal operators, linear algebra and ADMM solvers on plain arrays."""
