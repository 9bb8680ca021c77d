from otelk8s.cli import main

main()
