-- sends: a send's record (s:<id>) and its sealed payload (p:<id>).
--! include call

local sends = {}
do
  -- A record is stored as a row in this order, so a new field goes at the end.
  local FIELDS = {
    'route', 'class', 'key_id', 'tenant_name',
    'account', 'credential', 'sender', 'tenant', 'thread', -- keyed hashes
    'targets', -- for each recipient: {hash, country, hash of domain, messages, segments}
    'bytes', 'chunked',
    'claim', 'fingerprint', 'window', -- the dedupe claim, and how long it outlives the send
    'stand_in', 'resend', 'max_attempts', 'ttl',
    'seq', 'created', 'deadline',
    'status', 'reason', 'generation', 'ended', 'kept_until',
    'attempts', 'throttles', 'error', 'vendor_ids',
    'lease', 'granted', 'probe', -- the number and time of the latest grant
    'doubts', 'doubted', -- how many attempts may have got through, and the last one's lease
    'lane', 'place', 'queued_at', 'not_before', 'limit', 'turn',
    'hold_until', 'told', 'watched', 'repeated', -- see callers.lua
    'refunds', 'slots', 'flight_slots', -- see limits.lua
    'spare', 'payload', -- a repeat's credential and payload, and the payload's id once in use
    'token', -- see tokens.lua
    'parent', 'child', 'again', -- a batch, the send made of its items that went again, and those
    'dead_items', 'dead_tokens', -- recipients that the vendor called dead: positions, and sealed
    'run', 'pinned', -- a bulk job's send, and whether its run may still ask for it
    'zones', 'trace', -- its recipients' time zones (see holds.lua), and its caller's traceparent
  }
  local loaded, changed = {}, {}

  function sends.load(id)
    if loaded[id] == nil then
      local packed = redis.call('GET', prefix .. 's:' .. id)
      local send = false
      if packed then
        local row = cmsgpack.unpack(packed)
        send = { id = id }
        for i = 1, #row do
          if row[i] then send[FIELDS[i] or i] = row[i] end -- a later release's fields survive
        end
        send.width = #row
      end
      loaded[id] = send
    end
    return loaded[id] or nil
  end

  function sends.save(send)
    loaded[send.id], changed[send.id] = send, send
  end

  function sends.is_live(send)
    return send.status == 'queued' or send.status == 'sending'
  end

  -- What the send costs, by unit: requests, messages, segments.
  function sends.costs(send)
    if not send.costs then
      local messages, segments = 0, 0
      for _, target in ipairs(send.targets) do
        messages, segments = messages + target[4], segments + target[5]
      end
      send.costs = { 1, max(messages, 1), max(segments, 1) }
    end
    return send.costs
  end

  function sends.payload_key(send)
    return prefix .. 'p:' .. (send.payload or send.id)
  end

  -- A large payload is already there, as a hash of chunks that would soon expire.
  function sends.store_payload(entry)
    if entry.chunked then
      redis.call('PERSIST', sends.payload_key(entry))
    else
      redis.call('SET', sends.payload_key(entry), call.blob(entry.blob))
    end
  end

  function sends.drop_spare(send)
    if send.spare then redis.call('UNLINK', sends.payload_key(send.spare)) end
    send.spare = nil
  end

  call.before_return(function()
    for id, send in pairs(changed) do
      local row = { unpack(FIELDS) } -- made at its full size, which saves growing it
      for i = 1, #FIELDS do row[i] = send[FIELDS[i]] or false end
      for i = #FIELDS + 1, send.width or 0 do row[i] = send[i] or false end
      for i = #row, 1, -1 do
        if row[i] then break end
        row[i] = nil
      end
      if send.kept_until then
        redis.call('SET', prefix .. 's:' .. id, cmsgpack.pack(row),
          'PX', call.ms_until(send.kept_until))
      else
        redis.call('SET', prefix .. 's:' .. id, cmsgpack.pack(row))
      end
    end
  end)
end
