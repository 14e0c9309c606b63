"""The pinned engine against AMD's real software, with no Radeon: Mesa's RADV, and HIP. Needs root."""

from checks.amd import hip, radv

STEPS = (*radv.STEPS, *hip.STEPS)
