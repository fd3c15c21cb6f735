"""What is measured once about an instrument: its lenslets, lenses or cameras, and its black level."""
