"""Simulated inputs. Each function gets an empty folder and a size, and returns a task's arguments."""
