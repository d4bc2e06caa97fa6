"""Tools for course authors: scaffolding, building notebooks/ from solutions/, tests, handouts."""
