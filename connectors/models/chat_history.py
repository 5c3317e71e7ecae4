from connectors.models.media import without_media as without_media
