"""Streams. One process holds the connection and spools lines for every harvest that shares it.

    platform ─▶ leader ─▶ spool of harvest A ─▶ recorder A ─▶ WARC
                      └─▶ spool of harvest B ─▶ recorder B ─▶ WARC

A spool also says when the connection was alive, so every hole in that record becomes a gap,
whether it came from the network, a handover or a crash. Where the platform can replay its stream,
the spool carries the cursor instead, and only what can no longer be replayed stays a gap.
"""
