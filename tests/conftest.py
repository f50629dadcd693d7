import os

from hypothesis import HealthCheck, settings

# Seeded and quick by default; HYPOTHESIS_PROFILE=deep searches further, from fresh seeds.
settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("deep", settings.get_profile("quick"), max_examples=2000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
