-- clock: Redis's time in milliseconds, fixed for the whole call. Tests replace this file.

local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
