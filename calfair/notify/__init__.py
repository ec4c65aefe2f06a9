"""Plan what each channel hears, and deliver it."""
