"""The HTML report: its sections, their charts, and the page that holds them."""
