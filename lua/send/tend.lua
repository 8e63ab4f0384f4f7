#!lua flags=allow-oom
--[[ tend: the upkeep that every sidecar does once a second.
  Args    jitter; renew: the {id, lease} pairs that the caller has in flight;
          reap: whether it has been connected long enough to judge other sidecars' leases;
          pulse: see pulse.lua
  Moves   sending -> dead_lettered (outcome_unknown), or queued, where the lease has lapsed
          queued -> dead_lettered (expired), or returned, past the deadline
  Returns more: whether work is left; queues: {route, class, depth}; dead_letters: how many
          are kept; dropped: how many of them this call dropped; pauses: those in force
  Rerun   harmless, but for counting the pulse's refusals again
]]
--! include audit, call, dead_letters, dead_mending, episodes, lease_set, leases, losses, outbox
--! include outcomes, pauses, pulse, queue, retries, sends, signals, tally, trail

local BATCH = 12
local more = false

local function due(key, moment, most)
  local ids = redis.call('ZRANGE', key, '-inf', moment, 'BYSCORE', 'LIMIT', 0, most)
  more = more or #ids == most
  return ids
end

for _, lease in ipairs(args.renew) do
  local send = sends.load(lease[1])
  if leases.is_current(send, lease[2]) then leases.renew(send) end
end

-- A lapsed lease: its sidecar may have died after the vendor accepted the send.
local function reap(id)
  local send = sends.load(id)
  if not send or send.status ~= 'sending' then
    losses.report(id, {})
    return lease_set.remove(id)
  end
  leases.release(send)
  send.error = 'the sidecar that held it went silent'
  trail.note_try(send, send.error)
  if retries.allow_in_doubt(send, { verdict = 'unknown', fault = 'silence' }) then
    send.via, send.via_cause = nil, nil
    trail.note_held(send, 'backoff')
    queue.add(send, now)
    signals.moved(send)
  end
end

local function expire(id, name)
  local send = queue.load(id, name)
  if send then outcomes.drop(send, 'expired') else queue.unlist_if_empty(name) end
end

-- Leases and deadlines share one batch, of which at least one item is done.
local left = BATCH
local function has_time()
  local is_over = left == 0 or left < BATCH and call.has_done_enough()
  more, left = more or is_over, max(left - 1, 0)
  return not is_over
end

for _, id in ipairs(args.reap and due(lease_set.key(), now, BATCH) or {}) do
  if has_time() then reap(id) end
end
for _, each in ipairs(queue.all()) do
  for _, id in ipairs(left > 0 and due(queue.deadlines_key(each.name), now, left) or {}) do
    if has_time() then expire(id, each.name) end
  end
end
more = audit.step() or more or left == 0

local dropped = dead_letters.drop_old(BATCH)
-- After a full batch, index fewer letters to keep the call short, but more than the batch made.
more = not dead_mending.step(args.jitter, left == 0 and 2 * BATCH) or more
outbox.trim()
episodes.review()
if args.pulse then pulse.note(args.pulse) end

call.save_clock(#queue.all() > 0)

local queues = {}
for i, each in ipairs(queue.all()) do
  local depth = max(tally.depth(each.name), 0)
  queues[i] = { route = each.route, class = each.class, depth = depth }
end
return call.respond({
  more = more or dropped == BATCH, queues = queues,
  dead_letters = redis.call('ZCARD', outcomes.DEAD), dropped = dropped, pauses = pauses.by_id,
})
