"""Tests of whole terms in one fit, and between fits."""
