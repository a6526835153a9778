"""Tables to figures. Matplotlib is imported on first use."""
