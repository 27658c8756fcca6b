"""H, C, L and G, their composition, and the array form that search reads."""
