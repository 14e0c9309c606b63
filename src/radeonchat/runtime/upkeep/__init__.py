"""What the runtime does unasked: it follows the GPUs, and moves models to suit."""
