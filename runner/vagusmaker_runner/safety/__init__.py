"""What people do with the safety layer: see its status, pause, resume, and hand over its roles."""
