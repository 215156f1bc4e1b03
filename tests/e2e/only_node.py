"""A cluster of one node, in the place of a test's daemon."""

from cluster_harness import Node
from harness import until

OPS_OF_DAEMON = {"reload", "pool.set", "pool.reset", "pool.delete", "pool.prestart", "pool.shutdown", "pool.start"}


class OnlyNode(Node):
    """It starts and stops both programs, and takes what only a daemon does to the daemon."""

    def __init__(self, daemon, cluster):
        super().__init__(daemon, "alpha", cluster.conninfo, "--allow-root")
        self.cluster = cluster
        self.log = daemon.log

    def start(self, config=None, prefix=(), **variables):
        self.daemon.start(config, prefix, **variables)
        super().start()
        self.await_report()
        return self

    def stop(self, *number):
        status = super().stop(*number)
        return self.daemon.stop(*number) or status

    def await_report(self):
        """Two, since one that was under way may be from before."""
        for _ in range(2):
            before = until(self.about)["lastHeartbeatAt"]
            self.cluster.sql(f"NOTIFY jobd, 'node {self.name}'")
            until(lambda: self.about()["lastHeartbeatAt"] != before and self.about()["pools"])

    def set_pool(self, pool="default", **settings):
        self.call("pool.set", pool=pool, settings=settings)

    def ask(self, op, **fields):
        if op not in OPS_OF_DAEMON:
            return super().ask(op, **fields)
        reply = self.daemon.ask(op, **fields)
        self.await_report()
        return reply

    def ctl(self, *words, **options):
        if words[:1] != ("reload",) and ".".join(map(str, words[:2])) not in OPS_OF_DAEMON:
            return super().ctl(*words, **options)
        result = self.daemon.ctl(*words, **options)
        self.await_report()
        return result
