"""An image as all stages see it: its axes, its pixels by windows, and what describes them."""
