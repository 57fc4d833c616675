package sidecar

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestRelaysCallsGetTheirDrainTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		activation, end := context.WithTimeout(t.Context(), time.Hour)
		defer end()
		stuck := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		began := time.Now()
		cutOffAfter(activation, time.Second, stuck).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil))
		if took := time.Since(began); took != time.Hour+time.Second {
			t.Errorf("the call was cut off after %v", took)
		}
	})
}
