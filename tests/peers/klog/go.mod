module otelk8s/peers/klog

go 1.26.8

require (
	github.com/fluent/fluent-logger-golang v1.10.2
	k8s.io/klog/v2 v2.140.0
	k8s.io/utils v0.0.0-20261203222508-229abab9d2c4
)

require (
	github.com/go-logr/logr v1.4.1 // indirect
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/tinylib/msgp v1.3.0 // indirect
)
