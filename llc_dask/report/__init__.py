"""Results for people and programs: metrics, figures and pages."""
