"""The fault drill: kills, outages and full disks under load, and then a search for anything that was lost."""
