wrk.method = "POST"
wrk.headers["Content-Type"] = "application/x-www-form-urlencoded"
wrk.headers["Authorization"] = "Basic QUN0ZXN0OnRlc3Q=" -- ACtest:test
wrk.body = "From=%2B12025550100&To=%2B13125550100&Body=Order+1+has+shipped+and+arrives+tomorrow."
