"""A short, seeded run of `make soak`."""

import soak


def test_no_job_is_lost_repeated_or_misreported_through_random_kills(idle):
    findings = soak.run_with_kills(idle, jobs=1500, kills=25, seed=1)
    assert findings == {"lost": 0, "run twice": 0, "wrong results": 0, "interrupted": 0, "met on a device": 0}
