"""From pixel values to features, and back."""
