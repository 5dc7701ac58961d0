"""The indexes. `base` has their interface, and `nearkin.search.planner` picks one."""
