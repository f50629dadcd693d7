"""Never compiled: that is its whole job."""


def allow_interrupts() -> None:
    """Python notices Ctrl-C only in interpreted code, so a long compiled loop calls this now and then."""
