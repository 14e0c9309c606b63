"""From the command to an open window. `launch` and `system_libraries` import no Qt."""
