"""The composition root: sessions, turns and callbacks behind JSON-RPC. Surfaces use `client`."""
