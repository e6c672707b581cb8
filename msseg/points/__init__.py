"""Mean shift on plain points of any dimension."""
