"""Thousands of least-squares fits to a compiled call: resampling, many responses, many groups."""
