"""The engines' own criteria, minimised for a block of data sets in one compiled program.

A kernel only does the easy fits. It marks as unsure any that is slow, near a limit of the
arithmetic or close to having no estimate, and its caller then fits those singly.
"""
