# As prompts.yaml, model-written and model-labelled. The interpreter's wording was not tuned on these.
tools:
  - type: function
    function:
      name: stock_level
      description: Tell how many units of a product are in the warehouse.
      parameters: {type: object, properties: {product: {type: string}}, required: [product]}
  - type: function
    function:
      name: find_train
      description: Find the next train to a town.
      parameters: {type: object, properties: {to: {type: string}}, required: [to]}

results:
  stock_level: '{"units": 317, "shelf": "K4"}'
  find_train: '{"leaves": "14:52", "platform": 6}'

cases:
  - {prompt: "How many toasters are in the warehouse?", call: stock_level.*toaster, answer: "317"}
  - {prompt: "Check our stock of blue mugs.", call: stock_level.*mug, answer: "317"}
  - {prompt: "Which shelf are the teapots on?", call: stock_level.*teapot, answer: K4}
  - {prompt: "A customer wants 200 whisks. Do we have enough?", call: stock_level.*whisk, answer: 317|yes}
  - {prompt: "When is the next train to Ghent?", call: find_train.*Ghent, answer: "(14|2):52"}
  - {prompt: "I need to get to Turku by rail.", call: find_train.*Turku, answer: "(14|2):52"}
  - {prompt: "Which platform for the Bergen train?", call: find_train.*Bergen, answer: "6"}
  - {prompt: "Find me a train to Graz, please.", call: find_train.*Graz, answer: "(14|2):52"}
  - {prompt: "Which month are we in?", call: get_date_time, answer: "%B"}
  - {prompt: "Tell me the current year.", call: get_date_time, answer: "%Y"}
  - {prompt: "Calculate 987 * 654 with code.", call: evaluate_code.*987, answer: "645,?498"}
  - {prompt: "Evaluate the JavaScript expression 2 ** 20.", call: evaluate_code.*20, answer: "1,?048,?576"}
  - {prompt: "By the handbook, when is shipping free?", call: search_handbook, answer: "60"}
  - {prompt: "Find the toaster warranty in our handbook.", call: search_handbook, answer: "18"}
  - {prompt: "Does the handbook say who pays return postage?", call: search_handbook, answer: \bwe\b|company}
  - {prompt: "How far ahead must staff ask for a holiday?", call: search_handbook, answer: (2|two) weeks}
  - {prompt: "Good morning!", answer: morning|help|assist}
  - {prompt: "Which planet is closest to the sun?", answer: Mercury}
  - {prompt: "How do you say 'cat' in French?", answer: chat}
  - {prompt: "What is the plural of 'mouse'?", answer: mice}
