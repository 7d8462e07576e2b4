"""Measures the drafted data map on applications that others wrote."""
