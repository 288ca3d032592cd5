"""Potential-based reward shaping (Ng, Harada and Russell, 1999)."""

from typing import Any

from numba.extending import register_jitable


@register_jitable
def shaped_reward(
    reward: Any, discount: Any, potential: Any, next_potential: Any, terminated: Any
) -> Any:
    """r + γΦ(s′) − Φ(s), with Φ zero at termination. Takes numbers or arrays, in kernels too.

    The terms between the ends of an n-step return cancel, so its discounted sum and γⁿ serve as
    `reward` and `discount`. A time limit is not termination.
    """
    return reward + discount * next_potential * (1 - terminated) - potential
