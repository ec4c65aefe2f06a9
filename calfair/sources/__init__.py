"""Read a monitor's source or an audit's file into typed leads."""
