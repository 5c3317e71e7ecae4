# toolweave test config/scenarios.yaml --config config/minimal.yaml
gateway: assistant

scenarios:
  - name: asks the clock
    prompt: What time is it in the Asia/Tokyo timezone?
    expect:
      calls:
        - {tool: get_current_time, arguments: {timezone: Asia/Tokyo}}
      no_calls: [convert_*]
      answer_contains: [Tokyo]

  - name: hands the client its own tool
    prompt: Show Lisbon on my map.
    tools:
      - type: function
        function:
          name: show_on_map
          description: Show a city on the user's map.
          parameters: {type: object, properties: {city: {type: string}}, required: [city]}
    client_results:
      show_on_map: The map shows Lisbon.
    expect:
      calls: [show_on_map]
