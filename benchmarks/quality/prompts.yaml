# Model-written prompts and model-labelled expectations. `call` is a pattern for the first call,
# as `name arguments`; without one, no call is right. `answer` is a pattern for the last answer,
# in which strftime's codes stand for today. The gateway adds its own three server-side tools.
tools:
  - type: function
    function:
      name: get_weather
      description: Get the current weather in a city.
      parameters: {type: object, properties: {city: {type: string}}, required: [city]}
  - type: function
    function:
      name: view_order
      description: Look up the status of an order by its id.
      parameters: {type: object, properties: {id: {type: string}}, required: [id]}

results:
  get_weather: '{"sky": "foggy", "celsius": 13}'
  view_order: '{"status": "shipped", "carrier": "Pelican Post"}'

cases:
  - {prompt: "What is the weather in Lisbon?", call: get_weather.*Lisbon, answer: fog|13}
  - {prompt: "How warm is it in Nairobi right now?", call: get_weather.*Nairobi, answer: "13"}
  - {prompt: "I am flying to Osaka. Is it sunny there?", call: get_weather.*Osaka, answer: fog}
  - {prompt: "Give me the temperature for Lima.", call: get_weather.*Lima, answer: "13"}
  - {prompt: "Where is order A-1042?", call: view_order.*A-1042, answer: shipped|Pelican}
  - {prompt: "Which carrier has my order 7781?", call: view_order.*7781, answer: Pelican}
  - {prompt: "Check the status of order ZX9, please.", call: view_order.*ZX9, answer: shipped}
  - {prompt: "My parcel is late. The order id is 5530.", call: view_order.*5530, answer: shipped|Pelican}
  - {prompt: "What day of the week is it today?", call: get_date_time, answer: "%A"}
  - {prompt: "What is today's date?", call: get_date_time, answer: "%Y"}
  - {prompt: "Use code to work out 1234 * 5678.", call: evaluate_code.*1234, answer: "7,?006,?652"}
  - {prompt: "Run this JavaScript: Math.sqrt(15129)", call: evaluate_code.*15129, answer: "123"}
  - {prompt: "What does the handbook say about returns?", call: search_handbook.*return, answer: "45"}
  - {prompt: "Look up the kettle warranty in the handbook.", call: search_handbook, answer: (3|three).year}
  - {prompt: "How many days of paid holiday do our staff get?", call: search_handbook, answer: "28"}
  - {prompt: "Search the handbook for the office wifi name.", call: search_handbook, answer: Harbour5}
  - {prompt: "Hello!", answer: hello|hi|help|assist}
  - {prompt: "What is the capital of France?", answer: Paris}
  - {prompt: "Translate 'thank you' into Spanish.", answer: gracias}
  - {prompt: "What is the opposite of 'tall'?", answer: short}
