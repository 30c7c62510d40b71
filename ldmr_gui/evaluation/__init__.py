"""Splits, sweeps, parameter search and reports."""
