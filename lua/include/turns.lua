-- turns: when a send that is about to be queued can expect to go.
--! include guards

local turns = {}
do
  local function sharing_node(path, level)
    for _, node in ipairs(path) do
      if node.level >= level then return node.name end
    end
  end

  -- What will be charged to `bucket` before this send, from its own class.
  local function cost_ahead(send, lane, bucket, in_thread)
    if bucket.level == LEVEL.send then return in_thread * bucket.cost end
    local unit, own = bucket.limit.unit, tally.of(lane)
    local ahead = own[unit]
    if own[tally.PARKED] > 0 then -- those, and the sends behind them, hold nobody else up
      ahead = min(ahead, (redis.call('ZCARD', tree.key(lane)) + in_thread) * ahead / own[1])
    end
    -- Lanes take turns, but a bucket that stands unused is not what the others wait for.
    if bucket.room < now - kinds.SLACK then return ahead end
    local shared = tally.of(sharing_node(tree.path(lane), bucket.level))
    local lanes = shared[tally.LANES] + (own[1] == 0 and 1 or 0)
    return min(shared[unit], (ahead + bucket.cost) * lanes - bucket.cost)
  end

  local function cost_of_higher_classes(send, lane, bucket)
    if bucket.level == LEVEL.send or bucket.room < now - kinds.SLACK then return 0 end
    local path, total = tree.path(lane), 0
    local below_queue = string.sub(sharing_node(path, bucket.level), #path[1].name + 1)
    for _, other in ipairs(queue.all()) do
      if other.route == send.route and other.priority > tree.priority(tree.class_of(send)) then
        total = total + tally.of(other.name .. below_queue)[bucket.limit.unit]
      end
    end
    return total
  end

  --[[ Gives three values:
    the earliest turn to expect, which decides whether the send is refused
    the likely turn, counting higher classes, which decides whether its caller is held
    the name of the limit that binds
  ]]
  function turns.estimate(view)
    local send, lane = view.send, tree.lane_for(view.send)
    local in_thread = redis.call('ZCARD', queue.thread_key(send))
    local earliest = max(view.firm, send.not_before or 0, now)
    local likely, name = earliest, view.ready > now and view.blocker.limit.name or nil
    local stalled = max(min(view.held, view.firm) - now, 0)
    for _, bucket in ipairs(view.buckets) do
      if bucket.kind == kinds.rate or bucket.kind == kinds.quota then
        local ahead = floor(cost_ahead(send, lane, bucket, in_thread))
        local turn = bucket.kind.room(bucket, bucket.cost, ahead) + (ahead > 0 and stalled or 0)
        if turn > earliest then earliest, name = turn, bucket.limit.name end
        local higher = cost_of_higher_classes(send, lane, bucket)
        if higher > 0 then turn = bucket.kind.room(bucket, bucket.cost, ahead + higher) end
        likely = max(likely, turn)
      end
    end
    if view.paused then -- nobody knows for how long, so no caller is kept waiting
      return send.hold_until and not send.stand_in and send.deadline + 60000 or earliest,
        max(likely, (send.hold_until or now) + 60000), 'paused'
    end
    return earliest, likely, name or 'queue'
  end

  -- When everything that shares a queued send's buckets will have gone, if a limit says; and the
  -- name of what holds it up.
  function turns.drain(view)
    local send, slowest, drained_at = view.send, nil, nil
    for _, bucket in ipairs(view.buckets) do
      if bucket.kind == kinds.rate or bucket.kind == kinds.quota then
        local waiting = bucket.level == LEVEL.send
          and redis.call('ZCARD', queue.thread_key(send)) * bucket.cost
          or tally.of(sharing_node(tree.path(send.lane), bucket.level))[bucket.limit.unit]
            + cost_of_higher_classes(send, send.lane, bucket)
        local moment = bucket.kind.room(bucket, 1, waiting - 1)
        if moment > (drained_at or now) then slowest, drained_at = bucket, moment end
      end
    end
    local blocker = view.ready > now and view.blocker
    if blocker and blocker.kind == kinds.hold then
      return drained_at and drained_at + max(view.firm - now, 0), blocker.limit.name
    end
    local binding = blocker or slowest
    return drained_at, binding and binding.limit.name or nil
  end
end
