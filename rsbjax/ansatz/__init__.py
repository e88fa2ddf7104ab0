"""Families of order parameters, monotone by construction."""
