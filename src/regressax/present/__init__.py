"""Results for people: printed tables, plots and prose. Only the plot modules load matplotlib."""
