"""Renders the output of commands. Every view has an HTML form and a plain-text form."""
