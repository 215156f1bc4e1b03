"""A short, seeded run of `make soak`."""

import soak
from support import daemon_only


@daemon_only("test_cluster_failures.py has the like for a cluster")
def test_no_job_is_lost_repeated_or_misreported_through_random_kills(idle):
    findings = soak.run_with_kills(idle, jobs=1500, kills=25, seed=1)
    assert findings == {"lost": 0, "run twice": 0, "wrong results": 0, "interrupted": 0, "met on a device": 0}
