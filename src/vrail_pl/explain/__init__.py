"""From episodes and values to findings. Nothing here knows whose agent it is."""
