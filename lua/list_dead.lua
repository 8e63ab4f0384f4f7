#!lua flags=no-writes
--[[ list_dead: a page of dead letters, by when they ended.
  Args    most; since, before (optional): bounds on that time, in ms
          after (optional): {score, id}, the position of the last one seen, which may be gone
  Returns letters: reports, each with its `score`; more: whether others follow; now
]]
--! include outcomes
--! include reports

local function rank_from(score)
  return redis.call('ZCOUNT', outcomes.DEAD, '-inf', '(' .. score)
end

-- Letters of one moment are in the order of their ids.
local function rank_after(score, id)
  local low, high = rank_from(score), redis.call('ZCOUNT', outcomes.DEAD, '-inf', score)
  while low < high do
    local middle = floor((low + high) / 2)
    if redis.call('ZRANGE', outcomes.DEAD, middle, middle)[1] <= id then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

local first = max(args.since and rank_from(args.since) or 0,
  args.after and rank_after(unpack(args.after)) or 0)
local stop = rank_from(args.before or '+inf')
local last, letters = min(first + args.most, stop), {}
local found = first < last
  and redis.call('ZRANGE', outcomes.DEAD, first, last - 1, 'WITHSCORES') or {}
for i = 1, #found, 2 do
  local report = reports.of(sends.load(found[i]))
  report.score = found[i + 1]
  letters[#letters + 1] = report
end
return call.respond({ letters = letters, more = last < stop,
  now = string.format('%.3f', now + 0.001) })
