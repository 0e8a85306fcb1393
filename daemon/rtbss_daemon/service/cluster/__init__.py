"""Several daemons as one service. Kubernetes settles who has which room."""
