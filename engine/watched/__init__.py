"""Recording and steering a training loop that belongs to the user: `trainreel.watch`."""
