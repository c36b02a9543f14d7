"""What spans ranks: DTensors, and norms over process groups. It is imported when first used."""
