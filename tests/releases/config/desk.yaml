openapi: 3.1.0
info: {title: Desk, version: "1"}
paths:
  /tickets/{id}:
    get:
      operationId: getTicket
      summary: Get a ticket
      parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
      responses: {"200": {description: The ticket}}
