"""How a block of steps is taken: eagerly, as a compiled fused step, or across ranks."""
